"""OpenAI's audio and Realtime APIs, and the Wyoming protocol, over one loaded model."""
