-- Publishes an invalidation or, given none, makes sure that the cache has a
-- version: without one, a follower could not tell that Redis has lost it.
--
-- KEYS: the cache's hash; the cache index.
-- ARGV: token, channel, the packed invalidation or '', the cache's name, how long to keep it.
-- Returns {'ok', version, event or ''}.

local before, after = advance(redis.call('HGET', KEYS[1], 'v'), ARGV[1])
local opening = ARGV[3] == ''
local repeated = string.sub(before, -#ARGV[1]) == ARGV[1]
if repeated or (opening and before ~= '' and redis.call('ZSCORE', KEYS[2], ARGV[4])) then return {'ok', before, ''} end

admit(KEYS[2], true) -- caches must stay right while Redis is full
local event, receivers = '', 0
if not opening then
  event, receivers = publish(ARGV[2], before, after, ARGV[3])
elseif before ~= '' then
  after = before
end
-- Every follower has given its cache a version. With no version and no listener, nobody follows it: store nothing.
if not opening and before == '' and receivers == 0 then return {'ok', '', ''} end

redis.call('HSET', KEYS[1], 'v', after)
if opening or before == '' then redis.call('ZADD', KEYS[2], clock() + tonumber(ARGV[5]), ARGV[4]) end
return {'ok', after, event}
