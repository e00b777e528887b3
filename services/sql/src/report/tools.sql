SELECT asset, coalesce('T' || tool, subject) AS tool, count(*) AS operations,
    round(sum(elapsed_s) / 60, 1) AS minutes,
    count(*) FILTER (WHERE verdict = 'alarm') AS alarms
FROM operations WHERE time >= period_start() AND time < period_end()
GROUP BY 1, 2 ORDER BY 1, 2
