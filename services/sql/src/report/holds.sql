WITH done AS (
    SELECT DISTINCT asset, id FROM applied
    WHERE time >= period_start() AND time < period_end() + INTERVAL '1 hour' AND status <> 'rejected'
)
SELECT s.asset, subject AS operation,
    count(*) FILTER (WHERE mode = 'auto') AS holds,
    count(d.id) AS applied,
    count(*) FILTER (WHERE mode <> 'auto') AS only_advised
FROM setpoints s LEFT JOIN done d ON d.asset = s.asset AND d.id = s.id
WHERE time >= period_start() AND time < period_end() AND name = 'feed_hold' AND subject <> 'test'
GROUP BY 1, 2 ORDER BY 1, 2
