WITH measured AS (
    SELECT asset, tag AS quantity, time, value, CAST($low AS DOUBLE) AS low, CAST($high AS DOUBLE) AS high
    FROM readings
    WHERE time >= period_start() AND time < period_end() AND asset = $asset AND tag = $tag AND value IS NOT NULL
)
