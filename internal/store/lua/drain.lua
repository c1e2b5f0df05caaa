-- Sets or lifts an operator's drain. A record's drain counter is odd while it
-- is drained. The caller names the counter that it saw, so that a delayed
-- repeat cannot undo a later call.
--
-- KEYS: the index; the service's hash, leases and ends.
-- ARGV: token, service, channel, field, '1' to drain or '0', the counter seen,
--       the field of an instance that must not be drained, or ''.
-- Returns {'ok', version, event or ''}, {'retry', counter}, {'remaining drained'} or {'missing'}.

local s, field = service(1, ARGV[2], ARGV[3]), ARGV[4]
local stored = redis.call('HMGET', s.hash, 'v', field, ARGV[7])
local before, after = advance(stored[1], ARGV[1])
local r, remaining = parse(stored[2]), parse(stored[3])

if not r or r.state == 'U' then return {'missing'} end
if r.drain % 2 == tonumber(ARGV[5]) then return {'ok', before, ''} end
if r.drain ~= tonumber(ARGV[6]) then return {'retry', r.drain} end
if remaining and remaining.drain % 2 == 1 then return {'remaining drained'} end

admit(index, true)
local lease = redis.call('ZSCORE', s.leases, field)
r.drain = r.drain + 1
local now, micros = clock()
local event = commit(s, field, r, before, after, now)
-- Only its owner extends a lease.
if lease and r.state == 'L' then redis.call('ZADD', s.leases, lease, field) end
recordChange(micros, '', {})
return {'ok', after, event}
