-- Sets or lifts an operator's drain. A record's drain counter is odd while it
-- is drained. The caller names the counter that it saw, so that a delayed
-- repeat cannot undo a later call.
--
-- KEYS: the index; the service's hash, leases and ends.
-- ARGV: token, service, channel, field, '1' to drain or '0', the counter seen.
-- Returns {'ok', version, event or ''}, {'retry', counter} or {'missing'}.

local s, field = service(1, ARGV[2], ARGV[3]), ARGV[4]
local stored = redis.call('HMGET', s.hash, 'v', field)
local before, after = advance(stored[1], ARGV[1])
local r = parse(stored[2])

if not r or r.state == 'U' then return {'missing'} end
if r.drain % 2 == tonumber(ARGV[5]) then return {'ok', before, ''} end
if r.drain ~= tonumber(ARGV[6]) then return {'retry', r.drain} end

admit(index, true)
local lease = redis.call('ZSCORE', s.leases, field)
r.drain = r.drain + 1
local now, micros = clock()
local event = commit(s, field, r, before, after, now)
-- Only its owner extends a lease.
if lease and r.state == 'L' then redis.call('ZADD', s.leases, lease, field) end
recordChange(micros, '', {})
return {'ok', after, event}
