-- Renews leases. It publishes nothing and never creates a record.
--
-- KEYS: the index; then for each instance its service's hash, leases and ends.
-- ARGV: TTL; then for each instance service, field, owner, update counter.
-- Returns for each instance its drain counter, or -1 if the record is not the
--       owner's latest and must be put again.

local ttl, now = tonumber(ARGV[1]), clock()
local deadline = tostring(now + ttl)
local indexed = {}

local function renew(s, field, owner, seq)
  local stored = redis.call('HMGET', s.hash, 'v', field)
  local hasOwner, hasSeq, drain = string.match(stored[2] or '', '^L %d+ (%w+) %w+ (%d+) (%d+) ')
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

admit(index, true)
local results = {}
for n = 1, (#ARGV - 1) / 4 do
  local at = 4 * n - 2
  local ok, drain = pcall(renew, service(n, ARGV[at]), ARGV[at + 1], ARGV[at + 2], tonumber(ARGV[at + 3]))
  results[n] = ok and drain or -1
end
return results
