-- Put before every script: versions, events and the order of a write.
--
-- Redis does not undo a script that fails. So every write goes in this order:
-- read and validate; admit; publish; store. A full Redis or a replica refuses at
-- admit, and an ACL without channels at publish, with nothing stored.

-- Ends the script. Servers wrap errors in different ways, so Go looks for the reason between << and >>.
local function refuse(reason)
  error('<<' .. reason .. '>>', 0)
end

-- Runs fn, and turns its error into {'error', text}, so that one bad key does
-- not fail the others of its call.
local function attempt(fn, ...)
  local ok, result = pcall(fn, ...)
  if ok then return result end
  return {'error', type(result) == 'table' and result.err or tostring(result)}
end

-- Whether the Redis user may run a command. Only Redis 7 and later can tell, and only
-- they have users who may read a key and not write it.
local function allowed(...)
  return not redis.acl_check_cmd or redis.acl_check_cmd(...)
end

-- Ends the script unless the Redis user may write a config's hash.
local function requireWriter(config)
  if not allowed('HSET', config, 'v', '') then refuse('readonly ') end
end

-- Redis's clock: milliseconds as a number, and microseconds as text.
local function clock()
  local t = redis.call('TIME')
  local micros = t[1] .. string.sub('00000' .. t[2], -6)
  return tonumber(string.sub(micros, 1, -4)), micros
end

-- Makes a first write that changes nothing, so that a Redis which refuses writes does so
-- before anything is published. At maxmemory, Redis may refuse only a script's first write.
-- It takes ZREM, and then all writes that follow, but it refuses ZADD.
local function admit(zset, evenIfFull)
  if evenIfFull then
    redis.call('ZREM', zset, '')
  else
    redis.call('ZADD', zset, 'XX', '0', '')
  end
end

-- From a feed's stored version, returns it ('' for none) and the next one.
local function advance(stored, token)
  stored = stored or ''
  local epoch, counter = string.match(stored, '^1%.(%w+)%.(%d+)%.%w+$')
  if epoch then
    return stored, '1.' .. epoch .. '.' .. (tonumber(counter) + 1) .. '.' .. token
  end
  local format = string.match(stored, '^(%d+)%.')
  if format and tonumber(format) > 1 then refuse('format ' .. format) end
  return '', '1.' .. token .. '.1.' .. token
end

-- Encodes a list of strings, each as <length>:<bytes>. miniredis cannot
-- concatenate a long table at once.
local function pack(items)
  local chunks, chunk = {}, {}
  for i = 1, #items do
    chunk[#chunk + 1] = #items[i] .. ':'
    chunk[#chunk + 1] = items[i]
    if #chunk >= 1000 or i == #items then
      chunks[#chunks + 1] = table.concat(chunk)
      chunk = {}
    end
  end
  return table.concat(chunks)
end

-- Publishes a change, given as packed items. Returns the event and the number of receivers.
local function publish(channel, before, after, change)
  local event = #before .. ':' .. before .. #after .. ':' .. after .. change
  local receivers = redis.pcall('PUBLISH', channel, event)
  if type(receivers) ~= 'number' then
    refuse('publish ' .. (type(receivers) == 'table' and receivers.err or ''))
  end
  return event, receivers
end

