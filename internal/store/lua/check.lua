-- Reads the versions of feeds, and finds the services that are due for a sweep.
--
-- KEYS: the service index; then each feed's hash.
-- ARGV: for each feed, its name if it is a service, else ''.
-- Returns {versions, services, 1 if some are due and Redis refuses writes}.
--       A version is '' for none and '!' if unreadable.

local due = redis.pcall('ZRANGEBYSCORE', KEYS[1], '-inf', (clock()), 'LIMIT', 0, 1000)
if type(due) ~= 'table' or due.err then due = {} end

local versions = {}
for i = 1, #ARGV do
  local version = redis.pcall('HGET', KEYS[i + 1], 'v')
  if type(version) == 'table' then
    version = '!'
  elseif version and ARGV[i] ~= '' and not redis.pcall('ZSCORE', KEYS[1], ARGV[i]) then
    due[#due + 1] = ARGV[i] -- the index was evicted
  end
  versions[i] = version or ''
end
return {versions, due, (#due > 0 and not pcall(admit, KEYS[1], true)) and 1 or 0}
