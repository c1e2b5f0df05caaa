-- Renews a client's leases, statuses and process record and, in a resync, finds the
-- services that are due for a sweep. It publishes nothing and creates no instance.
--
-- KEYS: the service index; for each lease its service's hash, leases and ends; for
--       each status the config index, its config's declarations and statuses; the
--       processes, if there is a process.
-- ARGV: 'renew', 'resync' or 'brief resync'; TTL; the numbers of leases and of
--       statuses; for each lease service, field, 'STARTED OWNER', update counter;
--       for each status config, schema, declaration, ID, update counter, status; the
--       process's ID, update counter and record.
-- Returns {due services; why Redis refuses writes, or ''; for each lease its drain
--       counter, or -1 if the record must be put again; for each status {'ok'},
--       {'undeclared'} or {'error', text}; for the process {'ok'}, {'missing'} or
--       {'error', text}; the time}.

local resyncing, brief, ttl, now = ARGV[1] ~= 'renew', ARGV[1] == 'brief resync', tonumber(ARGV[2]), clock()
local leases, statuses = tonumber(ARGV[3]), tonumber(ARGV[4])
local deadline, due = tostring(now + ttl), {}

if resyncing then
  due = redis.pcall('ZRANGEBYSCORE', index, '-inf', tostring(now), 'LIMIT', '0', '1000')
  if type(due) ~= 'table' or due.err then due = {} end
end

-- The first write removes a member that does not exist, as admit does, so that a full Redis
-- takes the renewals. It is made even with nothing to renew, since a demoted master refuses it.
local admitted
if leases == 0 and statuses > 0 and allowed('SREM', KEYS[2], '') then
  admitted = redis.pcall('SREM', KEYS[2], '')
else
  admitted = redis.pcall('ZREM', index, '')
end
if type(admitted) ~= 'number' then
  if resyncing then return {due, type(admitted) == 'table' and admitted.err or 'refused'} end
  return admitted
end

local indexed = {}
local function renew(s, field, owner, seq)
  local stored = redis.call('HMGET', s.hash, 'v', field)
  local hasOwner, hasSeq, drain = string.match(stored[2] or '', '^L (%d+ %w+) %w+ (%d+) (%d+) ')
  if hasOwner ~= owner or tonumber(hasSeq) < seq or string.sub(stored[1] or '', 1, 2) ~= '1.' then
    return -1
  end
  redis.call('ZADD', s.leases, deadline, field)

  -- Keep the index ahead of the leases, so that a healthy service is never due
  -- for a sweep, and rebuild it if it was evicted.
  if not indexed[s.name] then
    indexed[s.name] = true
    if tonumber(redis.call('ZSCORE', index, s.name) or 0) < now + ttl / 2 then reindex(s) end
  end
  return tonumber(drain)
end

local drains, reports, key, arg = {}, {}, 2 + 3 * leases, 5
for n = 1, leases do
  local ok, drain = pcall(renew, service(n, ARGV[arg]), ARGV[arg + 1], ARGV[arg + 2], tonumber(ARGV[arg + 3]))
  drains[n], arg = ok and drain or -1, arg + 4
end
for n = 1, statuses do
  reports[n] = attempt(report, brief, now, deadline, KEYS[key], KEYS[key + 1], KEYS[key + 2], unpack(ARGV, arg, arg + 5))
  key, arg = key + 3, arg + 6
end
local process = KEYS[key] and attempt(keepListed, now, deadline, KEYS[key], unpack(ARGV, arg, arg + 2)) or {'ok'}
return {due, '', drains, reports, process, now}
