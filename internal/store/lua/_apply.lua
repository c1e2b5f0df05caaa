-- Put after _config.lua, before the scripts that make a revision. Such a script
-- may have keys and arguments of its own, and calls apply once.
--
-- KEYS, after the first five: the script's own.
-- ARGV, after the first three: the tag that the config must have, or ''; the
--       basis that the change was checked against, or '*' for any;
--       the history note; the keys to mark secret, packed; the comparison of a
--       staged write, packed, or ''; the script's own arguments, packed; the number of
--       keys to set; those keys, each with its value; the keys to delete.

local EVENT_BYTES = 65536 -- a larger change is fetched, not sent
local WRITES_KEPT = 10000

requireWriter(config)

local ifTag, basis, note, secrets, staged = unpack(ARGV, 4, 8)
local extra = items(ARGV[9])

-- The change: each key, and its new value or false.
local names, values = {}, {}
local firstDelete = 11 + 2 * tonumber(ARGV[10])
for i = 11, firstDelete - 1, 2 do names[#names + 1], values[#values + 1] = ARGV[i], ARGV[i + 1] end
for i = firstDelete, #ARGV do names[#names + 1], values[#values + 1] = ARGV[i], false end

-- The reply to a write that has been applied before, or false.
local repeated = before ~= '' and redis.call('ZSCORE', writes, token)
repeated = repeated and {'ok', before, '', tonumber(repeated)}

-- A comparison says what the change finds in the config. The rule for what counts as changed is
-- that of Change.Effective in Go, and a test holds the two together.
--   found     for each key: SAME if the change leaves it as it is, or else OTHER if it
--             has a value, TOMBSTONE, or NOTHING
--   writes    the last write of each key that is the SAME
--   latest    the latest write time that any of the keys has
--   oldBytes  the size of the OTHER values
--   undo      the items of the history entry, or else entrySize if that is in place
local SAME, OTHER, TOMBSTONE, NOTHING = 's', 'c', 'd', 'n'

local function compare()
  local fields, found, lastWrites, latest, oldBytes, undo = {}, {}, {}, 0, 0, {micros, note}
  for i, key in ipairs(names) do
    fields[3 * i - 2], fields[3 * i - 1], fields[3 * i] = 'k:' .. key, 'm:' .. key, 't:' .. key
  end
  local stored = inParts('HMGET', config, fields)
  for i, key in ipairs(names) do
    local old, write, value = stored[3 * i - 2], stored[3 * i - 1], values[i]
    found[i] = old == value and (old or write) and SAME or old and OTHER or write and TOMBSTONE or NOTHING
    lastWrites[i] = write
    latest = math.max(latest, count(string.match(write or '', '^%d+ (%d+)')), count(stored[3 * i]))
    if old ~= value then
      local n = #undo
      undo[n + 1], undo[n + 2], undo[n + 3] = not old and 'add' or value and 'set' or 'del', key, old or ''
      oldBytes = oldBytes + #(old or '')
    end
  end
  return {found = found, writes = lastWrites, latest = latest, oldBytes = oldBytes, undo = undo}
end

-- Lua takes about 2 ms for each MiB that passes through it. So the writer of a large
-- change compares by itself, and puts the history entry in its place (stage.go).
-- This returns that comparison, or nothing if there is none or the config has changed since.
local function stagedComparison(span)
  local version, revision, entrySize, oldBytes, latest, letters = unpack(items(staged))
  if not version then return end
  local entry = 'r:' .. revision
  if version ~= before or span.last ~= count(storedRevision) or redis.call('HSTRLEN', history, entry) ~= count(entrySize) then
    if count(revision) < count(span.first) then redis.call('HDEL', history, entry) end -- the history has moved past it, and would never drop it
    return
  end
  local found, lastWrites = {}, {}
  for i, key in ipairs(names) do
    found[i] = string.sub(letters, i, i)
    lastWrites[i] = found[i] == SAME and redis.call('HGET', config, 'm:' .. key)
  end
  return {found = found, writes = lastWrites, latest = count(latest), oldBytes = count(oldBytes), entrySize = count(entrySize)}
end

-- Drops the tombstones that are older than this write.
local function prune(time)
  local kept, dropped = {}, {}
  for _, key in ipairs(names) do kept[key] = true end
  local fields = redis.call('HKEYS', config)
  for _, field in ipairs(fields) do
    if string.sub(field, 1, 2) == 'k:' then kept[string.sub(field, 3)] = true end
  end
  for _, field in ipairs(fields) do
    if string.sub(field, 1, 2) == 'm:' and not kept[string.sub(field, 3)] then
      dropped[#dropped + 1] = field
      dropped[#dropped + 1] = 't:' .. string.sub(field, 3)
    end
  end
  inParts('HDEL', config, dropped)
  redis.call('HSET', config, 'pruned', time)
  redis.call('HINCRBY', config, 'deleted', -#dropped / 2)
end

-- Whether what the writer has read is still true. As a rule that is the schemas, and a forced
-- change depends on nothing. But in a config that has been encrypted, any write may have changed
-- the recipients or marked a secret. There the config must be unchanged too, forced or not.
local function basisHolds()
  local encrypted = recipientsMarked or recipients
  if basis == '*' then return not encrypted end
  return basis == (redis.call('HGET', declarations, 'stamp') or '') .. (encrypted and ' ' .. before or '')
end

-- Applies the change as one revision. With mode 'try' it writes nothing, and with
-- 'remove' it keeps no history and records that the config was removed. A 'remove' or a
-- 'promote' goes into the record of changes even if it changes no key.
-- ownEntry, if given, is the history entry to store in place of the usual one.
-- Returns {'ok', version, event or '', revision}, {'conflict'}, {'undeclared'}
-- or {'limit', keys, bytes}.
local function apply(mode, ownEntry)
  if repeated then return repeated end
  if mode ~= 'remove' and mode ~= 'convert' and not basisHolds() then return {'undeclared'} end
  if ifTag ~= '' and ifTag ~= (storedTag or '0') then return {'conflict'} end

  local span = historySpan()
  local comparison = stagedComparison(span) or compare()

  local keysGained, tombstonesGained, newBytes, oldBytes, changedKeys = 0, 0, 0, comparison.oldBytes, {}
  for i, found in ipairs(comparison.found) do
    local value = values[i]
    if found ~= SAME then
      -- Deleting a key that was never here makes no revision, but leaves a tombstone:
      -- Redis may have lost the key, and a write-back must not return it.
      if value or found == OTHER then changedKeys[#changedKeys + 1] = names[i] end
      keysGained = keysGained + (value and 1 or 0) - (found == OTHER and 1 or 0)
      tombstonesGained = tombstonesGained + (value and 0 or 1) - (found == TOMBSTONE and 1 or 0)
      newBytes = newBytes + #(value or '')
    end
  end
  -- A write-back can leave a config over a limit; it may always shrink.
  local revision, keys, deleted = count(storedRevision), count(storedKeys) + keysGained, count(storedTombstones) + tombstonesGained
  local bytes = count(storedBytes) + newBytes - oldBytes
  if (keys > CONFIG_KEYS and keysGained > 0) or (bytes > CONFIG_BYTES and newBytes > oldBytes) then
    return {'limit', keys, bytes}
  end
  if mode == 'try' then return {'ok', before, '', revision} end

  local changed = #changedKeys > 0
  if changed then revision = revision + 1 end
  -- A write is later than what it replaces, also if this master's clock is behind.
  local time = comparison.latest < tonumber(micros) and micros or string.format('%.0f', comparison.latest + 1)
  local revisionText = tostring(revision)
  local write = revisionText .. ' ' .. time .. ' ' .. token

  local fields, unset = {'revision', revisionText, 'tag', changed and token or storedTag or '0'}, {}
  local length = #fields
  local function put(field, value)
    fields[length + 1], fields[length + 2], length = field, value, length + 2
  end
  if keysGained ~= 0 then put('keys', keys) end
  if newBytes ~= oldBytes then put('bytes', bytes) end
  if tombstonesGained ~= 0 then put('deleted', deleted) end
  local headLength = length
  for _, key in ipairs(items(secrets)) do
    if redis.call('HEXISTS', config, 's:' .. key) == 0 then put('s:' .. key, '1') end
  end
  if mode == 'remove' then put('removed', time) end
  local mustPrune = deleted > DELETED_KEPT + #names
  local inline = length == headLength and newBytes <= EVENT_BYTES and #names <= 1000 and not mustPrune

  local change = inline and {write} or {}
  for i, key in ipairs(names) do
    local op, text, own, last = values[i] and 'set' or 'del', values[i] or '', write, comparison.writes[i]
    if canaryRef and not values[i] and (comparison.found[i] == NOTHING or comparison.found[i] == SAME and last == '') then
      -- This deletes a key that never had a value, while a canary runs that may set it. The canary
      -- would end if the key showed another write than at its start, so the tombstone gets only a time.
      op, text, own = 'renew', '', ''
    elseif comparison.found[i] == SAME and last then
      -- The value stays, but counts as written now, so that no earlier write comes back over it.
      local made, by = string.match(last, '^(%d+) %d+ (%w+)')
      own = (made or revision) .. ' ' .. time .. ' ' .. (by or token) .. ' renewed'
      op, text = 'renew', own
    elseif values[i] then
      put('k:' .. key, values[i])
    else
      unset[#unset + 1] = 'k:' .. key
    end
    put('m:' .. key, own)
    put('t:' .. key, time)
    if inline then change[3 * i - 1], change[3 * i], change[3 * i + 1] = op, key, text end
  end

  admit(writes, newBytes < oldBytes or mode == 'remove')
  local version, event = before, ''
  if length > headLength then
    version, event = after, announce(pack(change), fields)
    inParts('HDEL', config, unset)
    if mustPrune then prune(time) end
  end
  if changed and mode ~= 'remove' then
    local entry = ownEntry or comparison.undo and pack(comparison.undo)
    remember(span, revision, entry, (comparison.entrySize or #entry) + math.max(newBytes - oldBytes, 0))
  end

  redis.call('ZADD', writes, revisionText, token)
  if not changed or revision % 100 == 0 then redis.call('ZREMRANGEBYRANK', writes, 0, -WRITES_KEPT - 1) end
  redis.call('PEXPIRE', writes, '3600000')
  if changed or mode then recordChange(micros, changed and mode ~= 'remove' and revisionText or '', changedKeys) end
  return {'ok', version, event, revision}
end

