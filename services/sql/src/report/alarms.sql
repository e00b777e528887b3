-- Labels count whenever they were given, and the latest one stands.
WITH remarks AS (
    SELECT r.asset, coalesce(r.verdict_id, v.id) AS id, r.time, r.label,
        row_number() OVER (PARTITION BY r.asset, r.command_id ORDER BY v."offset" DESC) AS nearness
    FROM labels r
    -- One that names no verdict means the latest alarm before it.
    LEFT JOIN (
        SELECT asset, job, id, "offset" FROM verdicts WHERE time >= period_start() AND verdict = 'alarm'
    ) v ON r.verdict_id IS NULL AND v.asset = r.asset AND v."offset" < r."offset"
        AND v.job = coalesce(r.job, v.job)
    WHERE r.time >= period_start() - INTERVAL '1 day'
), answered AS (
    SELECT asset, id, last_value(label ORDER BY time) FILTER (WHERE label IS NOT NULL) AS label
    FROM remarks WHERE nearness = 1 GROUP BY asset, id
), judged AS (
    SELECT v.asset, v.job, count(*) AS verdicts,
        count(*) FILTER (WHERE verdict = 'unknown') AS unknown,
        count(*) FILTER (WHERE verdict = 'alarm') AS alarms,
        count(a.id) FILTER (WHERE verdict = 'alarm') AS acknowledged,
        count(*) FILTER (WHERE verdict = 'alarm' AND a.label = 'false_alarm') AS false_alarms
    FROM verdicts v LEFT JOIN answered a ON a.asset = v.asset AND a.id = v.id
    WHERE v.time >= period_start() AND v.time < period_end() GROUP BY v.asset, v.job
), spells AS (
    -- A status is noted once a minute, so a longer pause means that Takt was not running.
    SELECT asset, job, watching, greatest(time, period_start()) AS began,
        least(lead(time) OVER (PARTITION BY asset, job ORDER BY time), time + INTERVAL '62 seconds', period_end()) AS ended
    FROM statuses WHERE time >= period_start() - INTERVAL '62 seconds' AND time < period_end()
), watched AS (
    SELECT asset, job,
        sum(CASE WHEN watching AND ended > began THEN ended::BIGINT - began::BIGINT ELSE 0 END) AS watched_us
    FROM spells GROUP BY asset, job
)
SELECT coalesce(j.asset, w.asset) AS asset, coalesce(j.job, w.job) AS job,
    round(100.0 * coalesce(watched_us, 0) / (period_end()::BIGINT - period_start()::BIGINT), 1) AS watched_pct,
    coalesce(verdicts, 0) AS verdicts, coalesce(unknown, 0) AS unknown, coalesce(alarms, 0) AS alarms,
    coalesce(acknowledged, 0) AS acknowledged, coalesce(false_alarms, 0) AS false_alarms
FROM judged j FULL JOIN watched w ON j.asset = w.asset AND j.job = w.job
ORDER BY 1, 2
