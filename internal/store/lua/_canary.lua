-- Put after _config.lua, before the scripts of canaries. KEYS[6] is the canary's hash.
--
-- The config's own hash has a reference to its canary, and each change of that is an
-- empty event. So followers see its start and end in order with the revisions, and
-- it is lost or turned back together with them.

local canary = KEYS[6]
local refID = string.match(canaryRef or '', '^%w+')

-- Returns the last write of each key, or false.
local function writesOf(keys)
  local fields = {}
  for i, key in ipairs(keys) do fields[i] = 'm:' .. key end
  return inParts('HMGET', config, fields)
end

-- A write's ID: the part that setting the same value again does not change.
local function idOf(write)
  local revision, by = string.match(write or '', '^(%d+) %d+ (%w+)')
  return revision and revision .. ' ' .. by or ''
end

-- Returns the keys of the stored canary, and a list of each with its last write at the start.
local function canaryKeys()
  local base, keys = items(redis.call('HGET', canary, 'base') or ''), {}
  for i = 1, #base / 2 do keys[i] = base[2 * i - 1] end
  return keys, base
end

-- Whether the config refers to the canary of that ID, which is still stored and not superseded by a write.
local function running(id)
  if not id or id ~= refID or id ~= redis.call('HGET', canary, 'id') then return false end
  local keys, base = canaryKeys()
  local lastWrites = writesOf(keys)
  for i = 1, #keys do
    if idOf(lastWrites[i]) ~= idOf(base[2 * i]) then return false end
  end
  return true
end

local function chosenFields()
  local fields = {}
  for _, field in ipairs(redis.call('HKEYS', canary)) do
    if string.sub(field, 1, 2) == 'p:' then fields[#fields + 1] = field end
  end
  return fields
end

local function storeTarget(target, packedProcesses)
  local fields = {'target', target}
  for i, process in ipairs(items(packedProcesses)) do fields[2 * i + 1], fields[2 * i + 2] = 'p:' .. process, '1' end
  inParts('HSET', canary, fields)
end

local function clearCanary()
  local event = announce('')
  redis.call('HDEL', config, 'canary')
  redis.call('DEL', canary)
  return event
end

-- A script that has stored its token can tell go-redis's retry from a new call.
local function keepToken()
  redis.call('ZADD', writes, count(storedRevision), token)
  redis.call('PEXPIRE', writes, 3600000)
end

local function isRetry() return redis.call('ZSCORE', writes, token) end

