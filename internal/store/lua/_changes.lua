-- Put first in the scripts whose writes go into the record of changes. It takes the
-- last key, which is the record, and the last argument, which describes the write.

local changes, description = table.remove(KEYS), table.remove(ARGV)

-- Call it after the write. It ignores every error, so that a record that is denied or
-- of the wrong type makes no write fail.
local function recordChange(micros, revision, keys)
  local number = redis.pcall('HINCRBY', changes, 'last', '1')
  if type(number) ~= 'number' then return end
  local items, room = {tostring(number), micros, description, revision, tostring(#keys)}, 2048
  for _, key in ipairs(keys) do
    room = room - #key - 4
    if room < 0 then break end
    items[#items + 1] = key
  end
  redis.pcall('HSET', changes, tostring(number % CHANGES_KEPT), pack(items))
end

