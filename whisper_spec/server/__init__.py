"""OpenAI's audio API over one loaded model."""
