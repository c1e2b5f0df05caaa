-- Writes back a config that Redis lost. The caller has merged its copy with
-- what Redis holds now.
--
-- ARGV, after the first three: the version that it merged with; the merged
--       revision; the history entries, without their time, of the revision
--       before it and of itself: the first may be '', and both are to leave the
--       revision as it is; the number of fields to set; those fields, each
--       with its value; the fields to delete.
-- Returns {'ok', version} or {'conflict'}.

if before ~= ARGV[4] then return {'conflict'} end

admit(writes, true)
announce('')

local firstDelete = 9 + 2 * tonumber(ARGV[8])
for i = 9, firstDelete - 1, 2 do redis.call('HSET', config, ARGV[i], ARGV[i + 1]) end
for i = firstDelete, #ARGV do redis.call('HDEL', config, ARGV[i]) end

redis.call('HSETNX', config, 'restored', 0)
if ARGV[7] ~= '' then
  redis.call('HSET', config, 'revision', ARGV[5], 'restored', ARGV[5], 'tag', token)
  -- What came before is a config with most of its keys missing: no state to roll back to.
  redis.call('DEL', history)
  local revision, time = tonumber(ARGV[5]), pack({micros})
  if ARGV[6] ~= '' then remember(revision - 1, time .. ARGV[6], #ARGV[6]) end
  remember(revision, time .. ARGV[7], #ARGV[7] + count(redis.call('HGET', config, 'bytes')))
end
return {'ok', after}
