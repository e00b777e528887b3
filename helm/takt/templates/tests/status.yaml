{{/* Each asset's `status` comes from a tick that has passed the bridge and all three steps. */}}
{{ include "takt.hook" (dict "root" . "service" "test" "settings" "bridge" "hook" "test" "delete" "before-hook-creation" "args" (list "status" "--wait" "60")) }}
