"""OpenAI's Realtime transcription, over a WebSocket."""
