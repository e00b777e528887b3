, ranges AS (
    SELECT *, abs(value - lag(value) OVER (PARTITION BY asset, quantity, low, high ORDER BY time)) AS moving_range
    FROM measured
), spreads AS (
    -- The mean range of two normal values is 1.128 standard deviations.
    SELECT asset, quantity, low, high, count(*) AS samples, avg(value) AS mean,
        stddev(value) AS sd, avg(moving_range) / 1.128 AS sd_within,
        count(*) FILTER (WHERE value < low OR value > high) AS outside
    FROM ranges GROUP BY 1, 2, 3, 4
)
SELECT asset, concat(quantity, ' in ', round(low, 6), '..', round(high, 6)) AS quantity,
    samples, round(mean, 4) AS mean, round(sd, 4) AS sd,
    round(100.0 * outside / samples, 2) AS outside_pct,
    round(least(high - mean, mean - low) / nullif(3 * sd_within, 0), 2) AS cpk,
    round(least(high - mean, mean - low) / nullif(3 * sd, 0), 2) AS ppk
FROM spreads ORDER BY 1, 2
