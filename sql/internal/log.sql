-- The events, without the lines that hold only a row that the fold derived.
CREATE VIEW internal.log AS FROM internal.lines WHERE type != 'ROW'
