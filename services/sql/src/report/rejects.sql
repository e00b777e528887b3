SELECT asset, tag AS judged_by, count(*) AS pieces,
    count(*) FILTER (WHERE value <> 0) AS rejects,
    round(100.0 * count(*) FILTER (WHERE value <> 0) / count(*), 2) AS rejects_pct,
    count(*) - count(value) AS undecided
FROM readings WHERE time >= period_start() AND time < period_end() AND asset = $asset AND tag = $tag
GROUP BY 1, 2
