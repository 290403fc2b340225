-- What a manifest says of a segment, from the file itself.
SELECT
    min(position), max(position) + 1, epoch_us(arg_min(time, position)), epoch_us(max(time)),
    sum(strlen(object) + 100)::BIGINT,
    coalesce((SELECT decode(value) FROM parquet_kv_metadata(${files}) WHERE decode(key) = 'projection'), '1')
FROM read_parquet(${files}, hive_partitioning = false)
