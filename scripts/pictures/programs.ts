// What the lab's jobs run. They print what training prints, and compute nothing.

export const PROGRAMS = {
  train: `#!/bin/sh
echo "Loaded 1,281,167 examples; training on GPU $CUDA_VISIBLE_DEVICES"
for epoch in $(seq 900); do
  echo "epoch $epoch  loss $(awk "BEGIN { printf \\"%.4f  accuracy %.3f\\", 0.6 + 6 / (2 + $epoch), 0.82 - 2 / (2 + $epoch) }")"
  sleep 6
done`,

  // This one has a load and a memory to chart.
  finetune: `#!${process.execPath}
const batches = [];
let step = 0;
console.log("Loading checkpoint shards: 4 of 4");
setInterval(() => {
  if (batches.length < 70) batches.push(Buffer.alloc(4 << 20, 1));
  for (const end = Date.now() + 70 + 30 * Math.sin(step / 9); Date.now() < end; );
  const [epoch, done] = [Math.floor(step / 40) + 1, (step++ % 40) + 1];
  const loss = (0.9 + 60 / (30 + step)).toFixed(3);
  process.stdout.write(\`\\repoch \${epoch} |\${"█".repeat(done).padEnd(40)}| \${done}/40 loss=\${loss}\`);
  if (done === 40) console.log(\`\\n\\x1b[32msaved\\x1b[0m checkpoints/epoch-\${epoch}.safetensors\`);
}, 400);`,

  trial: `#!/bin/sh
n=$MUSTER_INDEX
echo "lr=0.00$n batch=$((32 << n % 4))"
sleep $((3 + n % 5))
[ $((n % 7)) = 3 ] && { echo "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate $((n % 9 + 2)).25 GiB" >&2; exit 1; }
[ $((n % 11)) = 5 ] && { echo "ValueError: loss is NaN at step $((n * 37))" >&2; exit 1; }
echo "accuracy 0.7$n"`,

  "jupyter-lab": "#!/bin/sh\necho Jupyter Server is running; exec sleep 5400",
  tokenize: "#!/bin/sh\necho Reading shard $MUSTER_INDEX; exec sleep 5400",
};
