SELECT '' AS filename, error(message)::JSON AS finding FROM (VALUES (${message})) AS damage (message)
