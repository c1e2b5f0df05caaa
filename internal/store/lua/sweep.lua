-- Gives the state X to instances whose lease has lapsed, and deletes the expired and
-- unregistered records whose time is over.
--
-- KEYS: the index; then for each service its hash, leases and ends; the processes.
-- ARGV: token; the most records to handle; then for each service its name and channel.
-- Returns for each service {'ok', event or '', 1 if it needs another sweep,
--       1 if it has records without a deadline} or {'error', text}.

local token, room, now = ARGV[1], tonumber(ARGV[2]), clock()

local function due(zset)
  if room == 0 then return {} end
  local fields = redis.call('ZRANGEBYSCORE', zset, '-inf', now, 'LIMIT', 0, room)
  room = room - #fields
  return fields
end

local function sweep(s)
  local before, after = advance(redis.call('HGET', s.hash, 'v'), token)
  local lapsed, ended = due(s.leases), due(s.ends)

  local records, change, event = {}, {}, ''
  for _, field in ipairs(lapsed) do
    local r = parse(redis.call('HGET', s.hash, field))
    if r and r.state == 'L' then
      r.state, r.body = 'X', ''
      change[#change + 1] = field
      change[#change + 1] = format(r)
    end
    records[field] = r
  end
  if #change > 0 then
    event = publish(s.channel, before, after, pack(change))
    redis.call('HSET', s.hash, 'v', after, unpack(change))
  end

  for _, field in ipairs(lapsed) do
    if records[field] then
      schedule(s, field, records[field], now)
    else
      redis.call('HDEL', s.hash, field)
      redis.call('ZREM', s.leases, field)
    end
  end
  for _, field in ipairs(ended) do
    if not records[field] then
      if not redis.call('ZSCORE', s.leases, field) then redis.call('HDEL', s.hash, field) end
      redis.call('ZREM', s.ends, field)
    end
  end
  return {'ok', event, room == 0 and 1 or 0, reindex(s) and 1 or 0}
end

admit(index, true)
local results = {}
for n = 1, (#ARGV - 2) / 2 do
  results[n] = attempt(sweep, service(n, ARGV[2 * n + 1], ARGV[2 * n + 2]))
end
if room < tonumber(ARGV[2]) then attempt(reap, now, KEYS[#KEYS], 16) end -- a process may have died
return results
