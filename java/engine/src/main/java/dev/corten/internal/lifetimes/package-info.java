/**
 * Who owns an array or a handle, and when it is freed: managers' lists, scopes and the collector of
 * garbage.
 */
package dev.corten.internal.lifetimes;
