-- The lines of a segment, from those of a buffer. No object is parsed here: the fold has derived all that is needed.
WITH lines AS (SELECT json_extract_string(envelope, '$[*]') AS field, object FROM buffer)
SELECT
    ${cluster} AS cluster,
    field[1]::BIGINT AS position,
    field[2]::BOOLEAN AS inert,
    make_timestamptz(field[3]::BIGINT) AS time,
    field[4] AS type,
    field[5] AS kind,
    field[6] AS namespace,
    field[7] AS name,
    field[8] AS uid,
    field[9] AS resource_version,
    field[10] AS actor,
    field[11] AS epoch,
    field[12]::BIGINT AS seq,
    object,
    -- A gap that lost changes spoils the list that is under way: nothing can be inferred from its end.
    CASE field[4]
        WHEN 'GAP' THEN coalesce(try(object ->> 'lost') = 'true', false) ELSE field[4] IN ('LIST_BEGIN', 'LIST_END')
    END AS bounds_list,
    ${derived}
FROM lines
