-- Registers, updates or unregisters instances.
--
-- KEYS: the index; then for each instance its service's hash, leases and ends.
-- ARGV: token; '1' to write even if Redis is full; then for each instance
--       service, channel, field, record. A record's start is 0 until Redis has set it.
-- Returns for each instance {'ok', version, event or '', started, drain},
--       {'conflict'} or {'error', text}.

local token, now = ARGV[1], clock()

-- An owner is a client's token, of 16 characters, and a registration's number.
local function earlierOfOneClient(owner, other)
  return string.sub(owner, 1, 16) == string.sub(other, 1, 16) and
    (tonumber(string.sub(owner, 17)) or 0) < (tonumber(string.sub(other, 17)) or 0)
end

local function put(s, field, r)
  -- Unregistering lifts an operator's drain. The clean-up after a failed Register, which
  -- has no start, does not: the instance is about to try again.
  local liftsDrain = r.state == 'U' and r.started ~= 0
  local stored = redis.call('HMGET', s.hash, 'v', field)
  local before, after = advance(stored[1], token)
  local old = parse(stored[2])

  if old and old.owner == r.owner then
    -- A repeat, or a write that the network delayed past a later one.
    local current = old.seq == r.seq and old.state == r.state and old.drain >= r.drain and before ~= ''
    if current then schedule(s, field, old, now) end
    if current or old.state == 'U' or old.seq > r.seq then
      return {'ok', before, '', old.started, old.drain}
    end
    r.started, r.replaced = old.started, old.replaced
  elseif old then
    -- The later start owns the ID, and a first registration is always the latest, unless
    -- it is a repeat from the owner that the stored one replaced. Within one client the
    -- numbers decide, since a registration that Redis loses and takes again gets a new start.
    if earlierOfOneClient(r.owner, old.owner) then
      return {'conflict'}
    elseif r.started == 0 and r.state == 'L' and old.replaced ~= r.owner then
      r.started = math.max(now, old.started + 1)
    elseif r.started ~= 0 and earlierOfOneClient(old.owner, r.owner) then
      r.started = math.max(r.started, old.started + 1)
    elseif r.started <= old.started then
      return {'conflict'}
    end
    r.replaced = old.owner
  elseif r.started == 0 then
    r.started = now
  end

  r.drain = liftsDrain and 0 or math.max(r.drain, old and old.drain or 0)
  return {'ok', after, commit(s, field, r, before, after, now), r.started, r.drain}
end

admit(index, ARGV[2] == '1')
local results = {}
for n = 1, (#ARGV - 2) / 4 do
  local at = 4 * n - 1
  results[n] = attempt(put, service(n, ARGV[at], ARGV[at + 1]), ARGV[at + 2], parse(ARGV[at + 3]))
end
return results
