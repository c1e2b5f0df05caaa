-- Lets one client at a time send a large write-back.
--
-- KEYS: the config's write-back lock, and its hash.
-- ARGV: the version that the write-back is for; the client; how long it may take.
-- Returns {'ok'}, or {'conflict'} if another client holds it.

requireWriter(KEYS[2])
local holder = redis.call('HGET', KEYS[1], ARGV[1])
if holder and holder ~= ARGV[2] then return {'conflict'} end
redis.call('DEL', KEYS[1]) -- as the first write, it also admits the rest at maxmemory
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[3])
return {'ok'}
