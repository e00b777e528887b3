-- Blanks and check standards have a label.
SELECT asset, job AS judged_by, count(*) AS pieces,
    count(*) FILTER (WHERE verdict = 'alarm') AS rejects,
    round(100.0 * count(*) FILTER (WHERE verdict = 'alarm') / count(*), 2) AS rejects_pct,
    count(*) FILTER (WHERE verdict = 'unknown') AS undecided
FROM verdicts WHERE time >= period_start() AND time < period_end() AND job = 'element' AND label IS NULL
GROUP BY 1, 2 ORDER BY 1, 2
