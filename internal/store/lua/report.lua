-- Renews bindings' statuses and declarations.
--
-- KEYS: the config index; then for each binding its config's declarations and statuses.
-- ARGV: token, TTL, how long an unused declaration is kept; then for each
--       binding: config, shape, its declaration or '', ID or '' for no status,
--       update counter, status.
-- Returns for each binding {'ok'}, {'undeclared'} if Redis lacks the
--       declaration and none was given, or {'error', text}.

local token, ttl, kept, now = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), clock()
local LAPSED_KEPT = 60000

local function forgetUnused(declarations)
  for _, field in ipairs(redis.call('HKEYS', declarations)) do
    if string.sub(field, 1, 5) == 'used:' and (tonumber(redis.call('HGET', declarations, field)) or 0) < now - kept then
      local shape = string.sub(field, 6)
      redis.call('HDEL', declarations, field, 'shape:' .. shape, 'since:' .. shape)
    end
  end
end

local function setStatus(statuses, id, seq, status)
  -- Each report looks at two statuses, which clears out those of dead processes.
  for _, other in ipairs(redis.call('HRANDFIELD', statuses, 2) or {}) do
    local expiry = string.match(redis.call('HGET', statuses, other), '^%d+') or 0
    if tonumber(expiry) < now - LAPSED_KEPT then redis.call('HDEL', statuses, other) end
  end
  local stored = string.match(redis.call('HGET', statuses, id) or '', '^%d+ (%d+) ') or 0
  if tonumber(stored) <= tonumber(seq) then
    redis.call('HSET', statuses, id, (now + ttl) .. ' ' .. seq .. ' ' .. status)
  end
end

local function report(declarations, statuses, name, shape, declaration, id, seq, status)
  redis.call('SADD', KEYS[1], name)
  if id ~= '' then setStatus(statuses, id, seq, status) end
  if declaration ~= '' then
    forgetUnused(declarations)
    redis.call('HSETNX', declarations, 'since:' .. shape, now)
    redis.call('HSET', declarations, 'shape:' .. shape, declaration, 'stamp', token)
  elseif redis.call('HEXISTS', declarations, 'shape:' .. shape) == 0 then
    return {'undeclared'}
  end
  redis.call('HSET', declarations, 'used:' .. shape, now)
  return {'ok'}
end

-- As admit does: a process must be able to start and report while Redis is full.
redis.call('SREM', KEYS[1], '')
local results = {}
for n = 1, (#ARGV - 3) / 6 do
  results[n] = attempt(report, KEYS[2 * n], KEYS[2 * n + 1], unpack(ARGV, 6 * n - 2, 6 * n + 3))
end
return results
