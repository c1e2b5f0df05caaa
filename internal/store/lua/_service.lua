-- Put before the scripts that work on services. KEYS[1] is the service index.

local index = KEYS[1]

-- An operator's drain of an instance that is gone waits this long for its return.
local DRAIN_KEPT = 7 * 24 * 3600 * 1000

-- The n-th service of a call: its three keys follow the index, in order.
local function service(n, name, channel)
  return {hash = KEYS[3 * n - 1], leases = KEYS[3 * n], ends = KEYS[3 * n + 1], name = name, channel = channel}
end

-- Returns nil for a missing or corrupt record. The body stays opaque.
local function parse(text)
  if not text then return nil end
  local head, state, started, owner, replaced, seq, drain, ttl =
    string.match(text, '^(([LUX]) (%d+) (%w+) (%w+) (%d+) (%d+) (%d+) )')
  if not head then return nil end
  return {
    state = state, started = tonumber(started), owner = owner, replaced = replaced,
    seq = tonumber(seq), drain = tonumber(drain), ttl = tonumber(ttl), body = string.sub(text, #head + 1),
  }
end

local function format(r)
  return r.state .. ' ' .. r.started .. ' ' .. r.owner .. ' ' .. r.replaced .. ' ' ..
    r.seq .. ' ' .. r.drain .. ' ' .. r.ttl .. ' ' .. r.body
end

-- How long a record stays as it is, unless it is renewed.
local function lifetime(r)
  if r.state ~= 'L' and r.drain % 2 == 1 then return DRAIN_KEPT end
  if r.state == 'U' then return math.max(3 * r.ttl, 3000) end
  return r.ttl
end

-- Gives a record its deadline, in the one sorted set that its state calls for.
local function schedule(s, field, r, now)
  local deadline = now + lifetime(r)
  redis.call('ZADD', r.state == 'L' and s.leases or s.ends, deadline, field)
  redis.call('ZREM', r.state == 'L' and s.ends or s.leases, field)
  redis.call('ZADD', index, 'LT', deadline, s.name)
end

-- The number of records with a deadline. It fails on a key of the wrong type,
-- so a script calls it before its first write.
local function scheduled(s)
  return redis.call('ZCARD', s.leases) + redis.call('ZCARD', s.ends)
end

-- Publishes and stores one record. Returns the event.
local function commit(s, field, r, before, after, now)
  scheduled(s)
  local text = format(r)
  local event = publish(s.channel, before, after, #field .. ':' .. field .. #text .. ':' .. text)
  redis.call('HSET', s.hash, 'v', after, field, text)
  schedule(s, field, r, now)
  return event
end

-- Sets the time when a service next needs a sweep, or forgets a service that
-- holds nothing. Returns whether eviction has left records without a deadline.
local function reindex(s)
  local records = redis.call('HLEN', s.hash) - redis.call('HEXISTS', s.hash, 'v')
  local deadlines = scheduled(s)
  if records > deadlines then
    redis.call('ZADD', index, 0, s.name)
    return true
  end
  if deadlines == 0 then
    redis.call('DEL', s.hash)
    redis.call('ZREM', index, s.name)
    return false
  end
  local lease = redis.call('ZRANGE', s.leases, 0, 0, 'WITHSCORES')[2]
  local ending = redis.call('ZRANGE', s.ends, 0, 0, 'WITHSCORES')[2]
  if not lease or (ending and tonumber(ending) < tonumber(lease)) then lease = ending end
  redis.call('ZADD', index, lease, s.name)
  return false
end

