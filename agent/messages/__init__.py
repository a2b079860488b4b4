"""Every topic and payload, as types. docs/topics.md describes them for subscribers."""
