-- Sorted so that an object's versions lie together and compress well, and a query for one kind skips the others.
COPY (FROM (${rows}) ORDER BY kind, namespace, name, position) TO ${path} (
    FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 2, PARQUET_VERSION V2, ROW_GROUP_SIZE 4096,
    DICTIONARY_SIZE_LIMIT 256, WRITE_BLOOM_FILTER false, USE_TMP_FILE false, KV_METADATA {projection: ${projection}}
)
