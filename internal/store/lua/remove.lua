-- Unsets every key of a config, and drops all else that is kept about it but its
-- hash, whose epoch and tombstones keep old copies from being written back.
-- The status of a binding that has just closed stays too: without it, a report that is
-- still on its way would declare the config again.
--
-- Its own keys: the statuses; then others to drop.
-- Returns what apply does, or {'bound'}.

if repeated then return repeated end

local statuses, lapsed = redis.call('HGETALL', KEYS[6]), {}
for at = 1, #statuses, 2 do
  local id, status = statuses[at], statuses[at + 1]
  if count(string.match(status, '^%d+')) <= now then
    lapsed[#lapsed + 1] = id
  elseif not string.find(status, '"closed":true', 1, true) then
    return {'bound'}
  end
end

local result = {'ok', '', '', 0}
if before ~= '' then
  for _, field in ipairs(redis.call('HKEYS', config)) do
    if string.sub(field, 1, 2) == 'k:' then names[#names + 1], values[#values + 1] = string.sub(field, 3), false end
  end
  result = apply('remove')
elseif ifTag ~= '' and ifTag ~= '0' then
  result = {'conflict'}
end
if result[1] == 'ok' then
  redis.call('DEL', history, declarations, unpack(KEYS, 7))
  for _, id in ipairs(lapsed) do redis.call('HDEL', KEYS[6], id) end
  redis.call('HDEL', config, 'canary')
  redis.call('SREM', index, name)
end
return result
