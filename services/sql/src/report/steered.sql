WITH periods AS (
    SELECT asset, job, time, json_get(details, 'measured')::DOUBLE AS value,
        json_get(details, 'target')::DOUBLE AS target,
        json_get(details, 'tolerance')::DOUBLE AS tolerance
    FROM verdicts WHERE time >= period_start() AND time < period_end() AND job = 'control'
), measured AS (
    SELECT asset, job AS quantity, time, value, target - tolerance AS low, target + tolerance AS high
    FROM periods WHERE value IS NOT NULL AND tolerance IS NOT NULL
)
