-- Gives a deadline to records that lost theirs to eviction. A live owner renews
-- it in time; any other record lapses.
--
-- KEYS: the index; the service's hash, leases and ends.
-- ARGV: service; then the fields to look at.
-- Returns an empty list.

local s, now = service(1, ARGV[1]), clock()

admit(index, true)
for i = 2, #ARGV do
  local field = ARGV[i]
  if not redis.call('ZSCORE', s.leases, field) and not redis.call('ZSCORE', s.ends, field) then
    local text = redis.call('HGET', s.hash, field)
    if text then schedule(s, field, parse(text) or {state = 'X', ttl = 0, drain = 0}, now) end
  end
end
reindex(s)
return {}
