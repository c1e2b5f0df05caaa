-- Put before batch.lua: what a running process says of its bindings.

local DECLARATION_KEPT = 7 * 24 * 3600 * 1000 -- after its last use
local LAPSED_KEPT = 60000

local function forgetUnused(declarations, now)
  for _, field in ipairs(redis.call('HKEYS', declarations)) do
    if string.sub(field, 1, 5) == 'used:' and (tonumber(redis.call('HGET', declarations, field)) or 0) < now - DECLARATION_KEPT then
      local schema = string.sub(field, 6)
      redis.call('HDEL', declarations, field, 'shape:' .. schema, 'since:' .. schema, 'lane:' .. schema)
    end
  end
end

-- Whether a text that starts with an expiry is missing or long past it.
local function lapsed(text, now)
  return tonumber(string.match(text or '', '^%d+') or 0) < now - LAPSED_KEPT
end

-- Stores a binding's status, unless id is '', and renews its declaration, which is
-- '' or a token, a space and the schema's text. If brief, it assumes that a stored status
-- still has its declaration, and does not look.
local function report(brief, now, deadline, configs, declarations, statuses, name, schema, declaration, id, seq, status)
  if id ~= '' then
    local text = redis.call('HGET', statuses, id) or ''
    local stored = string.match(text, '^%d+ (%d+) ')
    local overtaken = tonumber(stored or 0) > tonumber(seq) -- a later report has come first; this one may still declare
    -- Ignore a late report of a closed binding: it would declare a config that may have been deleted since.
    if string.find(text, '"closed":true', 1, true) then return {'ok'} end
    brief = brief and stored and declaration == ''
    if not stored or tonumber(seq) % 16 == 0 then
      -- Looking at a few others now and then clears out those of dead processes.
      for _, other in ipairs(redis.call('HRANDFIELD', statuses, 4) or {}) do
        if lapsed(redis.call('HGET', statuses, other), now) then redis.call('HDEL', statuses, other) end
      end
    end
    if not overtaken then redis.call('HSET', statuses, id, deadline .. ' ' .. seq .. ' ' .. status) end
    if brief then return {'ok'} end
  end
  if allowed('SADD', configs, name) then redis.call('SADD', configs, name) end
  if declaration ~= '' then
    local token, text = string.match(declaration, '^(%w+) (.*)$')
    forgetUnused(declarations, now)
    redis.call('HSETNX', declarations, 'since:' .. schema, now)
    redis.call('HSET', declarations, 'shape:' .. schema, text, 'stamp', token)
  elseif redis.call('HEXISTS', declarations, 'shape:' .. schema) == 0 then
    return {'undeclared'}
  end
  redis.call('HSET', declarations, 'used:' .. schema, now)
  if string.find(status, '"lanesOnly":true', 1, true) then redis.call('HSET', declarations, 'lane:' .. schema, now) end
  return {'ok'}
end

