-- Tells which writes this Redis has had, as far as it remembers.
--
-- KEYS: the config's history and recent writes.
-- ARGV: writes, as the m: fields hold them.
-- Returns 1 or 0 for each.

local had = {}
for i, write in ipairs(ARGV) do
  local revision, micros, token = string.match(write, '^(%d+) (%d+) (%w+)$') -- not a renewed one
  local found = token and redis.call('ZSCORE', KEYS[2], token)
  if token and not found then
    local time = pack({micros})
    found = string.sub(redis.call('HGET', KEYS[1], 'r:' .. revision) or '', 1, #time) == time
  end
  had[i] = found and 1 or 0
end
return had
