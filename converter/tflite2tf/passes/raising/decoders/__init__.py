"""Raises what language models are made of. Their projections stay dense layers, with the file's own weights.

| Module | Makes |
|---|---|
| `attention`, `attention_reading` | `Attention`, also with grouped queries |
| `rotary`, `columns` | `RotaryEmbedding` |
| `around_rotary` | `RotaryAngles`, and fewer transposes around a rotation |
| `caches` | `CacheUpdate` and `CacheScatter` |
| `embeddings` | A GATHER of rows; `TiedEmbedding` and `TiedDense` |
| `glu` | `Glu` |
| `projections` | Dense layers of those that a converter has turned round, or left without an axis |
"""
