SELECT major || '.' || minor || '.' || patch FROM {instance_version_history} ORDER BY id DESC LIMIT 1
