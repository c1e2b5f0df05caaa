-- Gives a config other recipients, and its secrets the stored texts that go with them,
-- as one revision. The secrets themselves stay the same, so the history entry tells
-- only of the recipients, and keeps none of the texts that are replaced.
--
-- Its own keys: those that may hold a copy of an old text.
-- Its own arguments: the version that was converted; fields of the history, each with its new entry.
-- Returns what apply does.

if repeated then return repeated end
if before ~= extra[1] then return {'conflict'} end

local entry = {micros, note}
for i, key in ipairs(names) do
  if key == RECIPIENTS and values[i] ~= recipients then
    entry[3], entry[4], entry[5] = recipients and 'set' or 'add', key, recipients or ''
  end
end
local result = apply('convert', pack(entry))
if result[1] ~= 'ok' then return result end

for i = 2, #extra, 2 do
  local field, size = extra[i], redis.call('HSTRLEN', history, extra[i])
  if size > 0 then -- else the new revision has pushed it out
    local growth = #extra[i + 1] - size
    redis.call('HSET', history, field, extra[i + 1])
    redis.call('HINCRBY', history, 'size:' .. string.sub(field, 3), growth)
    redis.call('HINCRBY', history, 'bytes', growth)
  end
end
redis.call('DEL', KEYS[6], KEYS[7])
return result
