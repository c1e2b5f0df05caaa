-- Applies one change to a config as one revision.
--
-- KEYS, after the first four: the declarations.
-- ARGV, after the first three: the tag that the config must have, or ''; the
--       stamp of the declarations that the change was checked against, or '*';
--       the history note; the number of keys to set; those keys, each with its
--       value; the keys to delete.
-- Returns {'ok', version, event or '', revision}, {'conflict'}, {'undeclared'}
--       or {'limit', keys, bytes}.

local EVENT_BYTES = 65536 -- a larger change is fetched, not sent
local DELETED_KEPT = 10000
local WRITES_KEPT = 10000

local done = before ~= '' and redis.call('ZSCORE', writes, token)
if done then return {'ok', before, '', tonumber(done)} end
if ARGV[5] ~= '*' and ARGV[5] ~= (redis.call('HGET', KEYS[5], 'stamp') or '') then return {'undeclared'} end
if ARGV[4] ~= '' and ARGV[4] ~= (head[3] or '0') then return {'conflict'} end

local revision, keys, bytes, deleted = count(head[2]), count(head[4]), count(head[5]), count(head[6])
local edits, undo = {}, {micros, ARGV[6]}
local newBytes, oldBytes = 0, 0

local function plan(key, value)
  local stored = redis.call('HMGET', config, 'k:' .. key, 'm:' .. key)
  local old, marked = stored[1], stored[2]
  -- Deleting a key that was never here makes no revision, but leaves a mark:
  -- Redis may have lost the key, and a write-back must not return it.
  if old == value and (value or marked) then return end
  edits[#edits + 1] = {key, value}
  deleted = deleted + (value and 0 or 1) - ((marked and not old) and 1 or 0)
  if old then keys, oldBytes = keys - 1, oldBytes + #old end
  if value then keys, newBytes = keys + 1, newBytes + #value end
  if old or value then
    undo[#undo + 1] = not old and 'add' or value and 'set' or 'del'
    undo[#undo + 1] = key
    undo[#undo + 1] = old or ''
  end
end

local firstDelete = 8 + 2 * tonumber(ARGV[7])
for i = 8, firstDelete - 1, 2 do plan(ARGV[i], ARGV[i + 1]) end
for i = firstDelete, #ARGV do plan(ARGV[i], false) end

-- A write-back can leave a config over a limit; it may always shrink.
bytes = bytes + newBytes - oldBytes
if (keys > CONFIG_KEYS and keys > count(head[4])) or (bytes > CONFIG_BYTES and newBytes > oldBytes) then
  return {'limit', keys, bytes}
end

redis.call('HLEN', history) -- fails on a key of the wrong type
admit(writes, newBytes < oldBytes)
local version, event = before, ''
if #edits > 0 then
  local changed = #undo > 2
  if changed then revision = revision + 1 end
  local stamp = revision .. ' ' .. micros .. ' ' .. token
  local prune = deleted > DELETED_KEPT + #edits

  local change = {}
  if newBytes <= EVENT_BYTES and #edits <= 1000 and not prune then
    change[1] = stamp
    for _, edit in ipairs(edits) do
      change[#change + 1] = edit[2] and 'set' or 'del'
      change[#change + 1] = edit[1]
      change[#change + 1] = edit[2] or ''
    end
  end
  version, event = after, announce(pack(change))

  for _, edit in ipairs(edits) do
    if edit[2] then
      redis.call('HSET', config, 'm:' .. edit[1], stamp, 'k:' .. edit[1], edit[2])
    else
      redis.call('HSET', config, 'm:' .. edit[1], stamp)
      redis.call('HDEL', config, 'k:' .. edit[1])
    end
  end
  if prune then
    for _, field in ipairs(redis.call('HKEYS', config)) do
      if string.sub(field, 1, 2) == 'm:' and redis.call('HEXISTS', config, 'k:' .. string.sub(field, 3)) == 0
        and redis.call('HGET', config, field) ~= stamp then
        deleted = deleted - redis.call('HDEL', config, field)
      end
    end
  end
  redis.call('HSET', config, 'revision', revision, 'tag', changed and token or head[3] or '0',
    'keys', keys, 'bytes', bytes, 'deleted', deleted)
  if changed then
    local entry = pack(undo)
    remember(revision, entry, #entry + math.max(newBytes - oldBytes, 0))
  end
end

redis.call('ZADD', writes, revision, token)
redis.call('ZREMRANGEBYRANK', writes, 0, -WRITES_KEPT - 1)
redis.call('PEXPIRE', writes, 3600000)
return {'ok', version, event, revision}
