-- Publishes an invalidation or, given none, makes sure that the cache has a
-- version: without one, a follower could not tell that Redis has lost it.
--
-- KEYS: the cache's hash.
-- ARGV: token, channel, the packed invalidation or ''.
-- Returns {'ok', version, event or ''}.

local before, after = advance(redis.call('HGET', KEYS[1], 'v'), ARGV[1])
local repeated = string.sub(before, -#ARGV[1]) == ARGV[1]
if repeated or (before ~= '' and ARGV[3] == '') then return {'ok', before, ''} end

-- As admit does: caches must stay right while Redis is full.
redis.call('HDEL', KEYS[1], '')
local event = ARGV[3] ~= '' and publish(ARGV[2], before, after, ARGV[3]) or ''
redis.call('HSET', KEYS[1], 'v', after)
return {'ok', after, event}
