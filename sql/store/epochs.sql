SELECT epoch FROM read_parquet(${files}, hive_partitioning = false) WHERE epoch != '' GROUP BY epoch ORDER BY epoch
