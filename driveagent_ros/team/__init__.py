"""Cooperative driving: V2V messages, each ego's working memory, and the shared memory."""
