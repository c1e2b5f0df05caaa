-- Keeps caches for longer, or removes those whose time is over and that have no
-- listener. Followers of the first release never ask for their cache to be kept. So before
-- it removes one, the script publishes an event from the current version to itself, which
-- every follower ignores, and counts who received it.
--
-- KEYS: the cache index; then each cache's hash.
-- ARGV: how long to keep a cache; then for each its name, its channel, and '1' if
--       the caller follows it.
-- Returns an empty list.

local now = clock()

local function isWanted(hash, channel, followed)
  local version = redis.call('HGET', hash, 'v')
  if not version then return false end
  if followed then return true end
  local _, receivers = publish(channel, version, version, '')
  return receivers > 0
end

admit(KEYS[1], true)
for n = 2, #KEYS do
  local name, channel, followed = ARGV[3 * n - 4], ARGV[3 * n - 3], ARGV[3 * n - 2] == '1'
  if followed or (tonumber(redis.call('ZSCORE', KEYS[1], name)) or now) < now then
    if isWanted(KEYS[n], channel, followed) then
      redis.call('ZADD', KEYS[1], now + tonumber(ARGV[1]), name)
    else
      redis.call('DEL', KEYS[n])
      redis.call('ZREM', KEYS[1], name)
    end
  end
end
return {}
