/** As in package.json, which a bundler would not bring along. */
export const VERSION = "0.2.0";
