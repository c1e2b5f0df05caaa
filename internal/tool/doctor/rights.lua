-- Asks Redis 7 or later what the user may do with configs, and tries none of it.
-- KEYS: any of the namespace.
-- ARGV: the prefix of the namespace's keys; the configs' names.
-- Returns for each 'write', 'read' or ''; or nothing if the server cannot tell.
local rights = {}
if not redis.acl_check_cmd then return rights end
for i = 2, #ARGV do
  local key = ARGV[1] .. 'config:' .. ARGV[i]
  rights[i - 1] = redis.acl_check_cmd('HSET', key, 'v', '') and 'write' or redis.acl_check_cmd('HGET', key, 'v') and 'read' or ''
end
return rights
