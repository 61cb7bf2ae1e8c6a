/** Every server takes a message of its largest payload and this much more. */
export const MESSAGE_SLACK_BYTES = 16 << 20;

/** A batch ends before the item that would take it past either of these. */
export const BATCH_BYTES = 1 << 20;
export const BATCH_ITEMS = 1000;
