-- Put before the scripts that work on the hash of processes.

-- Looks at some fields, and removes the processes whose lease has lapsed.
local function reap(now, processes, count)
  local fields = redis.call('HLEN', processes) > 0 and redis.call('HRANDFIELD', processes, count) or {}
  for _, field in ipairs(fields) do
    local id = string.sub(field, 3)
    if tonumber(string.match(redis.call('HGET', processes, 'l:' .. id) or '', '^%d+') or 0) <= now then
      redis.call('HDEL', processes, 'l:' .. id, 'p:' .. id)
    end
  end
end

-- Stores a process's record or, given '', renews its lease. A deadline that has come
-- removes it. Returns {'missing'} if Redis lacks the record of that number.
local function keepListed(now, deadline, processes, id, seq, record)
  if tonumber(deadline) <= now then
    redis.call('HDEL', processes, 'l:' .. id, 'p:' .. id)
    return {'ok'}
  end
  local stored = tonumber(string.match(redis.call('HGET', processes, 'l:' .. id) or '', ' (%d+)$') or 0)
  if stored > tonumber(seq) then return {'ok'} end -- the network has delayed this write
  if record ~= '' then
    if stored == 0 then reap(now, processes, 8) end
    redis.call('HSET', processes, 'p:' .. id, record)
  elseif stored < tonumber(seq) then
    return {'missing'}
  end
  redis.call('HSET', processes, 'l:' .. id, deadline .. ' ' .. seq)
  return {'ok'}
end

