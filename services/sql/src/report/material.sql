-- The rate holds until it is next reported, so its last value before the shift counts too.
WITH samples AS (
    SELECT time, value, tag = $tag AS weighed,
        sum(CASE WHEN tag = $tag THEN 0 ELSE 1 END) OVER (ORDER BY time, tag = $tag) AS spell
    FROM readings
    WHERE asset = $asset AND time >= period_start() - INTERVAL '1 day' AND time < period_end()
        AND (tag = $rate OR tag = $tag AND time >= period_start() - INTERVAL '1 minute')
), rated AS (
    SELECT *, max(CASE WHEN NOT weighed THEN value END) OVER (PARTITION BY spell) AS rate FROM samples
), weights AS (
    -- With a rate, a weight stands for the pieces since the one before it, within a minute.
    SELECT time, value,
        CASE WHEN $rate::TEXT IS NULL THEN 1
        ELSE rate * least(coalesce(time::BIGINT - lag(time::BIGINT) OVER (ORDER BY time), 0) / 6e7, 1)
        END AS pieces
    FROM rated WHERE weighed
)
SELECT $asset::TEXT AS asset, concat($tag::TEXT, ' (', $unit::TEXT, ')') AS material,
    round(sum(value * pieces) * $scale, 3) AS used, round(sum(pieces)) AS pieces,
    round(sum(value * pieces) / nullif(sum(pieces), 0), 3) AS mean_per_piece
FROM weights WHERE time >= period_start() AND value IS NOT NULL
HAVING count(*) > 0
