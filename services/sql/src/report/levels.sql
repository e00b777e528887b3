SELECT asset, name AS setpoint, count(*) AS sent, round(avg(value), 3) AS mean,
    round(min(value), 3) AS lowest, round(max(value), 3) AS highest
FROM setpoints WHERE time >= period_start() AND time < period_end() AND subject IS NULL AND mode = 'auto'
GROUP BY 1, 2 ORDER BY 1, 2
