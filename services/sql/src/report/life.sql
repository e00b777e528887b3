WITH cuts AS (
    SELECT asset, subject, time, value, details,
        json_get(details, 'cuts')::DOUBLE AS age,
        lag(json_get(details, 'cuts')::DOUBLE) OVER (PARTITION BY asset, subject ORDER BY time) AS age_before
    FROM verdicts
    WHERE time >= period_start() - INTERVAL '7 days' AND time < period_end() AND job = 'wear' AND value IS NOT NULL
)
-- A tool's count of cuts starts again when it is replaced.
SELECT asset, subject AS tool, count(*) AS cuts,
    count(*) FILTER (WHERE age < age_before) AS replaced,
    round(avg(age_before) FILTER (WHERE age < age_before), 1) AS life_cuts,
    round(last_value(value ORDER BY time), 3) AS wear_mm,
    last_value(json_get(details, 'limit')::DOUBLE ORDER BY time) AS limit_mm,
    last_value(json_get(details, 'remaining_cuts')::DOUBLE ORDER BY time) AS remaining_cuts
FROM cuts WHERE time >= period_start()
GROUP BY 1, 2 ORDER BY 1, 2
