-- Decodes every value of a file, so that DuckDB fails on one that it cannot.
SELECT count(*), min(position), max(position) + 1, max(hash(line)) FROM (${log}) AS line
